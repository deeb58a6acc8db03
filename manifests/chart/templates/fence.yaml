{{- /* A confined install without a webhook has nothing cluster-wide, and a policy would be. */}}
{{- $isOn := include "kubectl-lease.isOn" (.Values.admissionPolicy | default dict).enabled }}
{{- if and $isOn (or .Values.webhook.enabled (not .Values.namespaces)) }}
{{- $name := include "kubectl-lease.name" . }}

{{- $policy := .Files.Get "fence/policy.yaml" | fromYaml }}
{{- $account := printf "system:serviceaccount:%s:%s" .Release.Namespace $name }}
{{- $_ := set (first $policy.spec.matchConditions) "expression" (print "request.userInfo.username == " (toJson $account)) }}
{{- range $policy.spec.variables }}
{{- if eq .name "matchesGcSelector" }}
{{- $_ := set . "expression" (include "kubectl-lease.selectorInCel" (include "kubectl-lease.gcSelector" $)) }}
{{- end }}
{{- end }}

{{- $binding := .Files.Get "fence/binding.yaml" | fromYaml }}
{{- $home := .Files.Get "fence/home-binding.yaml" | fromYaml }}
{{- $_ := set $binding.spec "policyName" (print $name "-server") }}
{{- $_ := set $home.spec "policyName" (print $name "-server") }}
{{- $_ := set $home.spec.matchResources.namespaceSelector.matchLabels "kubernetes.io/metadata.name" .Release.Namespace }}

{{- range list $policy $binding $home }}
---
{{ omit . "metadata" | toYaml }}
{{ include "kubectl-lease.metadata" (list $ (trimPrefix "kubectl-lease" .metadata.name) "") }}
{{- end }}
{{- end }}
