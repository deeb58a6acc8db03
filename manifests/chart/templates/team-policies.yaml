{{- /* What all teams share. The files in teams/ explain each object. */}}
{{- if .Values.teams }}
{{- $name := include "kubectl-lease.name" . }}
{{- range list "fence" "label" "bindings" "roles" }}
{{- range printf "teams/%s.yaml" . | $.Files.Get | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $suffix := trimPrefix "kubectl-lease" $object.metadata.name }}
{{- if eq $object.kind "ValidatingAdmissionPolicyBinding" }}
{{- $_ := set $object.spec "policyName" (print $name $suffix) }}
{{- else if eq $suffix "-teams" }}
{{- $_ := set (first $object.spec.variables) "expression" ($.Values.previewKeys | default list | toJson) }}
{{- end }}
---
{{ omit $object "metadata" | toYaml }}
{{ include "kubectl-lease.metadata" (list $ $suffix "" ($object.metadata.labels | default dict)) }}
{{- end }}
{{- end }}
{{- /*
Lets the server read each team's binding, which names the namespace for that team's Events. This is no
aggregated role: Kubernetes can bring one back as Helm deletes it, and Helm then refuses to reinstall.
*/}}
---
{{ include "kubectl-lease.role" (list . "-read-teams" "") }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get]
    resourceNames:
      {{- range .Values.teams }}
      - kubectl-lease-team-{{ trimSuffix "-" .prefix }}
      {{- end }}
---
{{ include "kubectl-lease.binding" (list . "-read-teams" "") }}
{{- end }}
