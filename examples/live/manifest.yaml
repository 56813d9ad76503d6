# Writes messages to a file, and streams them to browsers on port 8080 of the pod.
# It needs its claim in claim.yaml.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-live
spec:
  # A browser sees only the messages of the replica that it is connected to.
  scale:
    min: 1
    max: 1
  # Lets the sink's user write to the volume.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: example-live
  source:
    http:
      service: true
  sink:
    udsink:
      container:
        image: example-live:dev
        env:
          - name: LISTEN
            value: 0.0.0.0:8080
          - name: OUT_DIR
            value: /data
        ports:
          - {name: events, containerPort: 8080}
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
