# The volume for the dead letters. Nothing deletes them, so watch its free space.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: "{{resource}}-dead-letters"
spec:
  # Enough for one replica. More need ReadWriteMany. Many such volumes ignore `fsGroup`, so then
  # make the volume's root writable for user 65532 yourself.
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
