# Indexes each message in Elasticsearch or OpenSearch.
# It needs the claim in ../dead-letters/claim.yaml, and:
#   kubectl create secret generic example-bulk --from-literal=url=https://USER:PASSWORD@HOST:9200/INDEX/_bulk
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-bulk
spec:
  # An HTTP source does not autoscale.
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
        image: example-bulk:dev
        env:
          - name: BULK_URL
            valueFrom:
              secretKeyRef: {name: example-bulk, key: url}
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
