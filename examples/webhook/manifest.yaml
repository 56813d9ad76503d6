# Posts each message to a URL. It needs the claim in ../dead-letters/claim.yaml, and:
#   kubectl create secret generic example-webhook --from-literal=url=https://...
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-webhook
spec:
  # An HTTP source does not autoscale. Each replica has a rate limit of its own.
  scale:
    min: 2
    max: 2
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
        image: example-webhook:dev
        env:
          - name: WEBHOOK_URL
            valueFrom:
              secretKeyRef: {name: example-webhook, key: url}
          # With {key} in the URL, this keeps the stream moving while one tenant is down.
          # - {name: DIVERT_AFTER_SECONDS, value: "60"}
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
