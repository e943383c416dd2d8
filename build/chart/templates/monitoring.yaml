{{- if and .Values.podMonitor.enabled (not .Values.metrics.serveCluster) }}
  {{- fail "podMonitor.enabled needs metrics.serveCluster=true, because Prometheus cannot reach a node's loopback" }}
{{- end }}

{{- range $file, $values := dict "podmonitor" .Values.podMonitor "prometheusrule" .Values.alerts }}
  {{- if $values.enabled }}
    {{- $object := $.Files.Get (printf "files/%s.yaml" $file) | fromYaml }}
    {{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
    {{- $_ := set $object.metadata "labels" (merge (dict "app.kubernetes.io/name" $.Chart.Name) $values.labels) }}
    {{- with $object.spec.namespaceSelector }}
      {{- $_ := set . "matchNames" (list $.Release.Namespace) }}
    {{- end }}
---
{{ toYaml $object }}
  {{- end }}
{{- end }}
