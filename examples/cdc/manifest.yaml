# Mirrors a table in OpenSearch or Elasticsearch, from the Kafka topic that Debezium writes.
# It needs Numaflow 1.7.0, from which the Kafka source gives each message its key.
# It also needs the claim in ../dead-letters/claim.yaml, and:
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
  limits:
    # The search engine indexes faster when a batch fills several requests at once.
    readBatchSize: 5000
  # A namespace at Pod Security's `restricted` level needs these, and Numaflow 1.8.2.
  # `fsGroup` lets the sinks write to their volumes.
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
  daemonTemplate:
    securityContext: *pod-security
    containerTemplate:
      securityContext: *container-security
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
          - name: METRICS_LISTEN
            value: 0.0.0.0:9090
        ports:
          - {name: sink-metrics, containerPort: 9090}
        resources:
          requests: {cpu: 100m, memory: 160Mi}
        securityContext: *container-security
    # Keeps each bad message with its reason, ready to be replayed.
    fallback:
      udsink:
        container:
          image: example-dead-letters:dev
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
    # Without a backoff, the engine retries every millisecond.
    retryStrategy:
      backoff:
        interval: 500ms
        factor: 2
        cap: 10s
        jitter: 0.2
      onFailure: retry
