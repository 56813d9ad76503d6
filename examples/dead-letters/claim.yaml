# The volume for the dead letters of every example. Each replica of each vertex writes a file of its
# own there, from whichever node it runs on, so the storage class must offer ReadWriteMany. On a
# cluster of one node, ReadWriteOnce does as well.
#
# Kubernetes applies the pods' `fsGroup` to a ReadWriteMany volume only if the storage driver has
# `fsGroupPolicy: File`. With another driver, give the volume to user 65532 in the storage class or
# on the file server. A sink that cannot write there refuses to start.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dead-letters
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
