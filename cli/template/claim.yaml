# The volume for the dead letters. Nothing deletes them, so watch its free space.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: "{{resource}}-dead-letters"
spec:
  # Enough for one replica. More need ReadWriteMany, and then either a storage driver that has
  # `fsGroupPolicy: File`, or a volume that already belongs to user 65532.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
