{{- /* files/daemonset.yaml is the manifest that the kustomize overlays build on. This applies the values to it. */}}
{{- $daemonSet := .Files.Get "files/daemonset.yaml" | fromYaml }}
{{- $_ := set $daemonSet.metadata "namespace" .Release.Namespace }}
{{- $pod := $daemonSet.spec.template.spec }}
{{- $annotations := dict }}
{{- $containers := dict }}
{{- range concat $pod.initContainers $pod.containers }}
  {{- $_ := set $containers .name . }}
  {{- $_ := set . "image" (printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion)) }}
{{- end }}

{{- range .Values.image.pullSecrets }}
  {{- $_ := set $pod "imagePullSecrets" (append ($pod.imagePullSecrets | default list) (dict "name" .)) }}
{{- end }}
{{- $_ := merge $pod.nodeSelector .Values.nodeSelector }}

{{- $site := concat (without (list .Values.platform) "auto") .Values.installFlags }}
{{- $choices := list }}
{{- range $site }}
  {{- if not (hasPrefix "--cni-bin-dir=" .) }}
    {{- $choices = append $choices . }}
  {{- end }}
{{- end }}
{{- if gt (len $choices) 1 }}
  {{- fail (printf "platform and installFlags may have only one of these: %s" (join ", " $choices)) }}
{{- end }}
{{- range list $containers.install $containers.mend }}
  {{- $_ := set . "args" (concat (list (first .args)) $site (rest .args)) }}
{{- end }}

{{- $metrics := $containers.metrics }}
{{- $port := int .Values.metrics.port }}
{{- $listen := printf "%s:%d" (ternary "" "127.0.0.1" .Values.metrics.serveCluster) $port }}
{{- $_ := set $metrics "args" (append (initial $metrics.args) $listen) }}
{{- $_ := set (first $metrics.ports) "containerPort" $port }}
{{- if .Values.metrics.serveCluster }}
  {{- $annotations = dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString $port) }}
  {{- $_ := set $daemonSet.metadata "annotations" (deepCopy $annotations) }}
{{- end }}

{{- $install := $containers.install }}
{{- if .Values.uninstall }}
  {{- /* The metrics container stays, because a DaemonSet's pod has to keep running. */}}
  {{- $_ := set $install "args" (prepend (without (rest $install.args) "--replace-settings") "uninstall") }}
  {{- $_ := set $metrics.readinessProbe.httpGet "path" "/healthz" }}
  {{- $_ := set $pod "containers" (list $metrics) }}
{{- else }}
  {{- range $key, $value := .Values.settings }}
    {{- $_ := set $install "args" (append $install.args (printf "--set=%s=%s" $key (toJson $value))) }}
  {{- end }}
{{- end }}

{{- /* Kubernetes before 1.30 rejects appArmorProfile, and takes an annotation for each container. */}}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
  {{- $_ := unset $pod.securityContext "appArmorProfile" }}
  {{- range concat $pod.initContainers $pod.containers }}
    {{- $_ := set $annotations (print "container.apparmor.security.beta.kubernetes.io/" .name) "unconfined" }}
  {{- end }}
{{- end }}
{{- with $annotations }}
  {{- $_ := set $daemonSet.spec.template.metadata "annotations" . }}
{{- end }}

{{- toYaml $daemonSet }}
