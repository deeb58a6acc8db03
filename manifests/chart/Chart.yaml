apiVersion: v2
name: kubectl-lease
description: Stamps pods' Leases, and reaps pods whose heartbeat has stopped
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: '>=1.30.0-0'
