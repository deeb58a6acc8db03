{{- /*
The certificate's Secret, the leader's Lease and the cluster's pause are live state. The server and
the plugin make them, and a release must not list them: a forced upgrade would replace them.
*/}}
{{- $state := list (dict "apiVersion" "coordination.k8s.io/v1" "kind" "Lease" "name" "kubectl-lease-reaper") }}
{{- if .Values.webhook.enabled }}
{{- $secret := print (include "kubectl-lease.name" .) "-tls" }}
{{- $state = append $state (dict "apiVersion" "v1" "kind" "Secret" "name" $secret) }}
{{- end }}

{{- /*
After an uninstall, Helm deletes whatever has a hook's name, makes the hook, and deletes that too. A
pause is left, so that it still holds after a reinstall.
*/}}
{{- range $state }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "kubectl-lease.labels" (list $) | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- /*
An installed release may still list all three, and Helm deletes what a release stops listing unless
the live object is marked to be kept. So the first upgrade of such a release marks each, by listing it
one last time. A pause in force must survive --force too, so a hook puts a marked copy in its place.
*/}}
{{- range append $state (dict "apiVersion" "coordination.k8s.io/v1" "kind" "Lease" "name" "kubectl-lease-pause-all") }}
{{- $live := $.Release.IsUpgrade | ternary (lookup .apiVersion .kind $.Release.Namespace .name) dict }}
{{- $marks := dig "metadata" "annotations" dict $live }}
{{- if and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (not (hasKey $marks "helm.sh/resource-policy")) }}
{{- $secondsLeft := 0 }}
{{- if and (eq .name "kubectl-lease-pause-all") (dig "spec" "holderIdentity" "" $live) }}
{{- $renewed := toDate "2006-01-02T15:04:05Z07:00" $live.spec.renewTime | unixEpoch }}
{{- $secondsLeft = sub (add $renewed $live.spec.leaseDurationSeconds 1) (now | unixEpoch) }}
{{- end }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "kubectl-lease.labels" (list $) | nindent 4 }}
  {{- if gt $secondsLeft 0 }}
    kubectl-lease.io/pod-backed: 'false'
  annotations:
    {{- merge (dict "helm.sh/resource-policy" "keep" "helm.sh/hook" "pre-upgrade") $marks | toYaml | nindent 4 }}
spec:
  {{- $times := dict "renewTime" (dateInZone "2006-01-02T15:04:05.000000Z" now "UTC") "leaseDurationSeconds" $secondsLeft }}
  {{- merge $times $live.spec | toYaml | nindent 2 }}
  {{- else }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
{{- end }}
{{- end }}
