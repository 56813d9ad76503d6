# Routes messages by key to a pool of stateful workers.
# It needs Numaflow 1.7.0, for the HTTP source's service, and the claim in ../dead-letters/claim.yaml.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-workers
spec:
  # The workers' state is in one process.
  scale:
    min: 1
    max: 1
  # Lets the fallback sink's user write to its volume.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: dead-letters
      persistentVolumeClaim:
        claimName: dead-letters
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-workers:dev
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # Keeps each bad message with its reason, ready to be replayed.
    fallback:
      udsink:
        container:
          image: example-dead-letters:dev
          env:
            - name: OUT_DIR
              value: /dead-letters
          volumeMounts:
            - {name: dead-letters, mountPath: /dead-letters}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
    # Without a backoff, the engine retries every millisecond. It waits one out before it stops,
    # so the cap must be well under the pod's 30 s.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
