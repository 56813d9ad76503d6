# The volume for the dead letters of every example. Each replica of each vertex writes a file of its
# own there, from whichever node it runs on, so the storage class must offer ReadWriteMany. On a
# cluster of one node, ReadWriteOnce does as well.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dead-letters
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
