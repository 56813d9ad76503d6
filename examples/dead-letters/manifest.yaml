# Three replicas share one volume for their dead letters. The primary sink is example-workers, which
# diverts whatever is not a reading. It needs its claim in claim.yaml.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-dead-letters
spec:
  scale:
    min: 3
    max: 3
  # Lets the sink's user write to the volume.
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
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
