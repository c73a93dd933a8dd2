apiVersion: v2
name: reconq
description: Brokers that turn Kubernetes events into keys, and stream them to stateless workers
type: application
version: 0.2.0
kubeVersion: ">=1.30.0-0"
