# Three replicas store orders. One image is the primary, the on-success and the fallback sink.
# It needs Numaflow 1.8.1, an InterStepBufferService named `default`, and the claim in
# ../dead-letters/claim.yaml.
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
      # Lets the fallback sink's user write to the volume.
      securityContext:
        fsGroup: 65532
      volumes:
        - name: dead-letters
          persistentVolumeClaim:
            claimName: dead-letters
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
              image: example-on-success:dev
              securityContext:
                runAsNonRoot: true
                runAsUser: 65532
                allowPrivilegeEscalation: false
        # Keeps each bad message, ready to be replayed.
        fallback:
          udsink:
            container:
              image: example-on-success:dev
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
  edges:
    - from: in
      to: orders
