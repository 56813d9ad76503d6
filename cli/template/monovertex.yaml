# The sink, behind Numaflow's HTTP source. Replace the source and the image with your own.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: "{{resource}}"
spec:
  scale:
    min: 1
    max: 4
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
