# When the server fails, pods stay and Leases are still created. Only the brake has a deadline.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kubectl-lease
  namespace: kubectl-lease
spec:
  groups:
    - name: kubectl-lease
      rules:
        - alert: KubectlLeaseBrakeEngaged
          expr: max(kubectl_lease_brake_engaged) > 0
          for: 1m
          labels:
            severity: critical
          annotations:
            summary: Many heartbeats fell silent together, and their pods go when the hold ends.
            description: Fix the clients' route to the API server. "kubectl lease reaper status -A" shows the time left, and "kubectl lease reaper pause" gives you more.
        - alert: KubectlLeaseReaperImpaired
          expr: max(kubectl_lease_reaper_problems) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The reaper cannot list or delete what it must.
            description: '"kubectl lease doctor" names the missing right or namespace.'
        - alert: KubectlLeaseReapsRefused
          expr: max(kubectl_lease_pods_refused) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The API server refuses to remove a pod.
            description: The pod's Events give the reason, such as a disruption budget.
        - alert: KubectlLeaseReapingPaused
          expr: max(kubectl_lease_reaping_paused) > 0
          for: 24h
          labels:
            severity: info
          annotations:
            summary: Reaping has been paused for a day.
            description: '"kubectl lease reaper status -A" says by whom, and until when.'
        - alert: KubectlLeaseDryRun
          expr: max(kubectl_lease_dry_run) == 1
          for: 24h
          labels:
            severity: info
          annotations:
            summary: A server has run with --dry-run for a day.
            description: It deletes nothing until that flag is removed.
        - alert: KubectlLeaseNoLeader
          expr: absent(kubectl_lease_leader == 1)
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: No replica is reaping.
            description: Abandoned pods stay until one is. Run "kubectl lease doctor".
        - alert: KubectlLeaseReapingHeld
          expr: sum(increase(kubectl_lease_reaping_holds_total[5m])) > 0 or max(kubectl_lease_reaping_held) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Reaping keeps being put off.
            description: The leader's writes fail or take over a second. Check the API server, etcd and the leader's CPU.
        - alert: KubectlLeaseReapsFailing
          expr: sum(increase(kubectl_lease_reap_failures_total{cause="error"}[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The reaper cannot remove a pod.
            description: The leader's log names the pod and the error.
        - alert: KubectlLeaseReapsLate
          expr: histogram_quantile(0.9, sum by (le) (rate(kubectl_lease_reap_lag_seconds_bucket[10m]))) > 10
          for: 15m
          labels:
            severity: info
          annotations:
            summary: Pods are reaped more than 10 s after their deadline.
            description: A disruption budget or --max-reaps-per-second may be holding them back.
        - alert: KubectlLeaseWatchesFailing
          expr: sum by (resource) (increase(kubectl_lease_watch_failures_total[5m])) > 5
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The server cannot watch {{ $labels.resource }}.
            description: Check its RBAC, and any proxy between it and the API server.
        - alert: KubectlLeaseAdmissionsFailing
          expr: sum(increase(kubectl_lease_admissions_total{outcome="error"}[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: Leases are admitted unstamped.
            description: The webhook cannot read pods or namespaces in time. Its log has the error.
        - alert: KubectlLeaseCertificateExpiring
          expr: (kubectl_lease_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: The webhook's certificate expires within a week.
            description: It should have been renewed by now. Check the server's log, or whatever issues --tls-cert.
