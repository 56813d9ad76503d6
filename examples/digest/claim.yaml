# The volume that manifest.yaml mounts. The store takes up to 4 GiB, its default cap, and the rest is
# for the digests. On the old pod's node a new pod shares the volume, and elsewhere it waits for it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: example-digest
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
