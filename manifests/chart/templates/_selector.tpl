{{/* The value of --gc-selector in extraArgs, if it is there. */}}
{{- define "kubectl-lease.gcSelector" -}}
{{- $selector := "" }}
{{- $previous := "" }}
{{- range .Values.extraArgs }}
{{- $arg := include "kubectl-lease.text" . }}
{{- if eq $previous "--gc-selector" }}{{ $selector = $arg }}{{ end }}
{{- if hasPrefix "--gc-selector=" $arg }}{{ $selector = trimPrefix "--gc-selector=" $arg }}{{ end }}
{{- $previous = $arg }}
{{- end }}
{{- $selector }}
{{- end }}

{{/* Takes a label selector. Gives it in CEL, over variables.labels. An empty one selects nothing. */}}
{{- define "kubectl-lease.selectorInCel" -}}
{{- $terms := list }}
{{- /* A comma inside parentheses parts values, not requirements. */}}
{{- range regexFindAll `[^,(]+(\([^)]*\))?` (trim .) -1 }}
{{- $terms = append $terms (include "kubectl-lease.requirementInCel" (trim .)) }}
{{- end }}
{{- join " && " (without $terms "") | default "false" }}
{{- end }}

{{- define "kubectl-lease.requirementInCel" -}}
{{- $form := `^(!?)\s*([-\w./]+)\s*(|==?|!=|[<>]|\sin\s*\(|\snotin\s*\()([-\w.,\s]*)\)?$` }}
{{- if regexMatch $form . }}
{{- $key := regexReplaceAll $form . "${2}" | toJson }}
{{- $operator := regexReplaceAll $form . "${1}${3}" | trimSuffix "(" | trim }}
{{- $values := regexReplaceAll `\s` (regexReplaceAll $form . "${4}") "" | splitList "," }}
{{- $test := printf "%s in variables.labels" $key }}
{{- $value := printf "variables.labels[%s]" $key }}
{{- if has $operator (list "<" ">") }}
{{- $test = printf "%s && %s.matches('^[0-9]+$') && int(%s) %s int(%s)" $test $value $value $operator (first $values | toJson) }}
{{- else if not (has $operator (list "" "!")) }}
{{- $test = printf "%s && %s in %s" $test $value (toJson $values) }}
{{- end }}
{{- if has $operator (list "!" "!=" "notin") }}!{{ end }}({{ $test }})
{{- else if . }}
{{- fail (printf "the admission policy cannot follow %q in --gc-selector: write the selector out, like app=web or \"env in (a,b)\"" .) }}
{{- end }}
{{- end }}
