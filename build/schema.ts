// The config's JSON Schema. Run this file to write it to spec/ again; a test fails while the two differ.
import fs from "node:fs";
import path from "node:path";
import * as z from "zod/mini";
import { ipamSchema, networkSchema } from "../src/core/config-schema.ts";

export const SCHEMA_FILE = path.resolve(import.meta.dirname, "../spec/config.schema.json");

const DESCRIPTIONS: Record<keyof typeof ipamSchema.shape, string> = {
  type: "The plugin's file name.",
  subnet: "The CIDR of a single range, put before those in ranges.",
  rangeStart: "The first address to hand out.",
  rangeEnd: "The last address to hand out.",
  gateway: "By default the subnet's first address. A /31, /32, /127 or /128 needs one.",
  ranges: "Range sets. A sandbox gets one address from each.",
  routes: "Passed on in the result.",
  resolvConf: "A file whose DNS settings are passed on in the result.",
  dataDir: "Where the leases are. By default /var/lib/cni/networks.",
  reclaim: "dry-run logs what would be freed; off never sweeps.",
  gracePeriod: "Seconds for which a sandbox with no process may still be starting.",
  runtimeEndpoint: "The CRI socket. By default it is discovered.",
  lockTimeout: "Seconds for which the holder of a lock may be stuck, before error 11.",
  probe: "When to ask the link whether an address is in use: in doubt, before each address is given, or never.",
  statusWhenFull:
    'STATUS on a full range: "fail" is code 50, "ready" succeeds, "auto" is ready only for a CRI runtime.',
  exclude: "Addresses, CIDRs and first-last spans that are never handed out.",
  onRequest: "Addresses, CIDRs and first-last spans that are given only to a pod that asks for them.",
  reuse: '"longest-idle" gives never-used addresses first, then the one that has been free longest.',
  sticky: "A pod that comes back gets its last address, if that is free.",
};

export function configSchemaText(): string {
  const metadata = z.registry<{ title?: string; description: string }>();
  metadata.add(networkSchema, {
    title: "host-local-gc network config",
    description:
      "The config as it reaches the IPAM. The plugin also takes keys in any letter case, and null for an absent key.",
  });
  for (const [key, description] of Object.entries(DESCRIPTIONS)) {
    metadata.add(ipamSchema.shape[key as keyof typeof DESCRIPTIONS], { description });
  }
  return `${JSON.stringify(z.toJSONSchema(networkSchema, { io: "input", metadata }), undefined, 2)}\n`;
}

if (process.argv[1] === import.meta.filename) fs.writeFileSync(SCHEMA_FILE, configSchemaText());
