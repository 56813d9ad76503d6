# The volume that manifest.yaml mounts.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: example-csv
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
