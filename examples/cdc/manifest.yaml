# Mirrors a table in OpenSearch or Elasticsearch, from the Kafka topic that Debezium writes.
# It needs the claim in ../dead-letters/claim.yaml, and:
#   kubectl create secret generic example-cdc --from-literal=url=https://USER:PASSWORD@HOST:9200
apiVersion: numaflow.numaproj.io/v1alpha1
kind: MonoVertex
metadata:
  name: example-cdc
spec:
  # More replicas than the topic has partitions would have nothing to read.
  scale:
    min: 1
    max: 2
  # Lets the fallback sink's user write to its volume.
  securityContext:
    fsGroup: 65532
  volumes:
    - name: dead-letters
      persistentVolumeClaim:
        claimName: dead-letters
  source:
    kafka:
      brokers: ["kafka:9092"]
      topic: shop.public.orders
      consumerGroup: example-cdc
  sink:
    udsink:
      container:
        image: example-cdc:dev
        env:
          - name: SEARCH_URL
            valueFrom:
              secretKeyRef: {name: example-cdc, key: url}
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
