// Package proof tests Viewfold against other people's software: Debezium, Apache Avro, fastavro, the
// Java and Python Kafka clients, and a cluster of Apache Kafka. Run it with `make test-proof`; the
// tests that need no Java are also part of `make test-interop`.
package proof
