# The sink, behind Numaflow's HTTP source. Replace the source and the image with your own.
# It needs Numaflow 1.7.0, for the HTTP source's service.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: "{{resource}}"
spec:
  # Numaflow scales by a source's backlog, and an HTTP source has none. With one such as Kafka,
  # raise `max`.
  scale:
    min: 1
    max: 1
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
    # Without a backoff, the engine retries every millisecond. It waits one out before it stops,
    # so the cap must be well under the pod's 30 s.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
