# The volumes of the examples that write files.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: example-csv
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: example-live
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: example-digest
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
