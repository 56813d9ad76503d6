# The volume that manifest.yaml mounts. The sink holds at most 4 GiB there.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: example-parquet
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 5Gi
