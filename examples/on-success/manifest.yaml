# Three replicas store orders. One image is the primary, the on-success and the fallback sink.
# It needs Numaflow 1.8.1: the sink refuses an engine that may be too old for on-success.
# It also needs an InterStepBufferService named `default`, and the claim in ../dead-letters/claim.yaml.
apiVersion: numaflow.numaproj.io/v1alpha1
kind: Pipeline
metadata:
  name: example-on-success
spec:
  # A namespace at Pod Security's `restricted` level needs these, and Numaflow 1.8.2.
  # `fsGroup` lets the fallback sink write to its volume.
  templates:
    vertex: &restricted
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containerTemplate:
        securityContext: &container-security
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
      initContainerTemplate:
        securityContext: *container-security
    daemon: *restricted
    job:
      securityContext: *pod-security
      containerTemplate:
        securityContext: *container-security
        # Numaflow gives its other containers requests, but not those of its jobs.
        resources:
          requests: {cpu: 100m, memory: 128Mi}
  vertices:
    - name: in
      scale:
        min: 1
      limits:
        # An HTTP client waits for its batch, and the engine waits this long for a batch to fill.
        readTimeout: 10ms
      source:
        http:
          service: true
    - name: orders
      scale:
        min: 3
        max: 3
      volumes:
        - name: dead-letters
          persistentVolumeClaim:
            claimName: dead-letters
      sink:
        udsink:
          container:
            image: example-on-success:dev
            env:
              - name: METRICS_LISTEN
                value: 0.0.0.0:9090
            ports:
              - {name: sink-metrics, containerPort: 9090}
            resources:
              requests: {cpu: 100m, memory: 64Mi}
            securityContext: *container-security
        onSuccess:
          udsink:
            container:
              image: example-on-success:dev
              env:
                - name: METRICS_LISTEN
                  value: 0.0.0.0:9092
              ports:
                - {name: ons-metrics, containerPort: 9092}
              resources:
                requests: {cpu: 10m, memory: 32Mi}
              securityContext: *container-security
        # Keeps each bad message, ready to be replayed.
        fallback:
          udsink:
            container:
              image: example-on-success:dev
              env:
                - name: OUT_DIR
                  value: /dead-letters
                - name: METRICS_LISTEN
                  value: 0.0.0.0:9091
              ports:
                - {name: fb-metrics, containerPort: 9091}
              volumeMounts:
                - {name: dead-letters, mountPath: /dead-letters}
              resources:
                requests: {cpu: 10m, memory: 32Mi}
              securityContext: *container-security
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
