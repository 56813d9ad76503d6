# Three replicas store orders, and pass confirmations to a second sink.
# It needs Numaflow 1.8.0, and an InterStepBufferService named `default`.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: Pipeline
metadata:
  name: example-on-success
spec:
  vertices:
    - name: in
      scale:
        min: 1
      source:
        http:
          service: true
    - name: orders
      scale:
        min: 3
        max: 3
      sink:
        udsink:
          container:
            image: example-on-success:dev
            securityContext:
              runAsNonRoot: true
              runAsUser: 65532
              allowPrivilegeEscalation: false
        onSuccess:
          udsink:
            container:
              image: example-log:dev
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
  edges:
    - from: in
      to: orders
