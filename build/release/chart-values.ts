// The chart's values, as the schema by which Helm refuses a mistake before it reaches a node.
import * as z from "zod/mini";
import { ownKeys } from "../../src/core/config-schema.ts";
import { PLATFORMS } from "../../src/host/known-paths.ts";

const labels = z.record(z.string(), z.string());
const monitoringObject = z.strictObject({ enabled: z.boolean(), labels });

const values = z.strictObject({
  platform: z.enum(["auto", ...Object.keys(PLATFORMS)]),
  installFlags: z.array(z.string().check(z.regex(/^--(as-host-local$|conflist=\/|cni-bin-dir=\/)/))),
  settings: z.strictObject(ownKeys),
  uninstall: z.boolean(),
  image: z.strictObject({
    repository: z.string().check(z.regex(/^([^\s/]+\/)*[^\s/:@]+$/)),
    tag: z.string().check(z.regex(/^[\w.-]*(@sha256:[0-9a-f]{64})?$/)),
    pullSecrets: z.array(z.string()),
  }),
  nodeSelector: labels,
  metrics: z.strictObject({ port: z.int().check(z.minimum(1), z.maximum(65_535)), serveCluster: z.boolean() }),
  podMonitor: monitoringObject,
  alerts: monitoringObject,
  // Helm adds this key to a chart that is part of another.
  global: z.optional(z.unknown()),
});

/** Helm 3 reads no draft after 7. */
export const chartValuesSchema = (): object => z.toJSONSchema(values, { io: "input", target: "draft-7" });
