# The sink, behind Numaflow's HTTP source. Replace the source and the image with your own.
# It needs the claim in claim.yaml, and Numaflow 1.7.0 for the HTTP source's service.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: "{{resource}}"
spec:
  # Numaflow scales by a source's backlog, and an HTTP source has none. With one such as Kafka,
  # raise `max`, and see claim.yaml.
  scale:
    min: 1
    max: 1
  # Lets the fallback sink's user write to the volume.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: dead-letters
      persistentVolumeClaim:
        claimName: "{{resource}}-dead-letters"
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: {{name}}:dev
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # The same image keeps each bad message with its reason, ready to be replayed.
    fallback:
      udsink:
        container:
          image: {{name}}:dev
          env:
            - name: DEAD_LETTERS_DIR
              value: /dead-letters
          volumeMounts:
            - name: dead-letters
              mountPath: /dead-letters
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
    # Without a backoff, the engine retries every millisecond. When it is told to stop, it first
    # finishes its backoff, so the cap must be well under the 30 s that a pod has to stop.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
