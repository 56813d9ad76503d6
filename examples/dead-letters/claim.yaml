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
---
# Gives the volume to the sinks' user, once. Kubernetes ignores `fsGroup` on many ReadWriteMany
# volumes, and a sink that cannot write there refuses to start. Where root may not run in a pod or
# change the owner, delete this job, and set the owner in the storage class or on the file server.
apiVersion: batch/v1
kind: Job
metadata:
  name: dead-letters-owner
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      volumes:
        - name: dead-letters
          persistentVolumeClaim:
            claimName: dead-letters
      containers:
        - name: chown
          image: busybox:1.37
          command: [sh, -c, "chown 65532:65532 /dead-letters && chmod u=rwx,g=rwx,o= /dead-letters"]
          volumeMounts:
            - {name: dead-letters, mountPath: /dead-letters}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN, FOWNER]}
