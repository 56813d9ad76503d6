# Writes a CSV file for each key path. It needs its claim in claim.yaml.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-csv
spec:
  # More replicas need a ReadWriteMany claim.
  scale:
    min: 1
    max: 1
  # Lets the sink's user write to the volume.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: example-csv
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-csv:dev
        env:
          - name: OUT_DIR
            value: /data
        volumeMounts:
          - {name: data, mountPath: /data}
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          allowPrivilegeEscalation: false
    # Takes the bad messages. A log keeps nothing: in production, use a sink that does.
    fallback:
      log: {}
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 30s
        jitter: 0.2
      onFailure: retry
