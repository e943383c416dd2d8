// One call of the plugin: its environment and its config, checked as the CNI specification asks.
import fs from "node:fs";
import { isValidName } from "../core/config.ts";
import { headerSchema } from "../core/config-schema.ts";
import { errnoOf, ErrorCode, Failure } from "../core/errors.ts";
import { decode, type GoDocument } from "../core/go-json.ts";
import type { Owner } from "../core/lease.ts";
import { Limit } from "../core/limits.ts";
import { toolEnvironmentOf, type ToolEnvironment } from "../core/setup.ts";
import { quote } from "../core/text.ts";
import { CNI_VERSIONS, isAtLeast, type CniVersion } from "../core/versions.ts";
import { blockBriefly } from "../host/clock.ts";
import type { Host } from "../host/host.ts";

export interface Environment extends Owner {
  readonly netns: string;
  readonly args: string;
  readonly path: string;
  readonly toolEnvironment: ToolEnvironment;
}

export interface Call extends Environment {
  readonly document: GoDocument;
  readonly version: CniVersion;
  readonly host: Host;
  readonly log: (message: string) => void;
}

export interface Verb {
  readonly since: CniVersion;
  readonly variables: readonly string[];
  /** Resolves to what goes on stdout, if anything. */
  run(call: Call): Promise<object | undefined> | undefined;
}

const LONGEST_IFNAME_BYTES = 15;

const invalid = (message: string, details?: string): Failure =>
  new Failure(ErrorCode.invalidEnvironment, message, details);

function checkOwner({ containerId, ifname }: Owner): void {
  if (containerId.length > Limit.containerIdLength) {
    throw invalid(`CNI_CONTAINERID is longer than ${Limit.containerIdLength} characters`);
  }
  if (!isValidName(containerId)) {
    throw invalid("invalid characters in containerID", `CNI_CONTAINERID is ${quote(containerId)}`);
  }
  const details = `CNI_IFNAME is ${quote(ifname)}`;
  if (Buffer.byteLength(ifname) > LONGEST_IFNAME_BYTES) throw invalid("interface name is too long", details);
  if (ifname === "." || ifname === "..") throw invalid("interface name is . or ..", details);
  if (/[/:\s\u0085]/.test(ifname)) throw invalid("interface name contains / or : or whitespace characters", details);
}

export function readEnvironment(env: NodeJS.ProcessEnv, { variables }: Verb): Environment {
  const missing = variables.filter((name) => !env[name]);
  if (missing.length > 0) throw invalid(`required env variables [${missing.join(",")}] missing`);
  const tooLong = ["CNI_NETNS", "CNI_PATH"].find((name) => (env[name]?.length ?? 0) > Limit.pathLength);
  if (tooLong) throw invalid(`${tooLong} is longer than ${Limit.pathLength} characters`);
  const { CNI_CONTAINERID = "", CNI_IFNAME = "", CNI_NETNS = "", CNI_ARGS = "", CNI_PATH = "" } = env;
  const environment = {
    containerId: CNI_CONTAINERID,
    ifname: CNI_IFNAME,
    netns: CNI_NETNS,
    args: CNI_ARGS,
    path: CNI_PATH,
    toolEnvironment: toolEnvironmentOf((name) => env[name]),
  };
  if (variables.includes("CNI_CONTAINERID")) checkOwner(environment);
  return environment;
}

export function readStdin(): string {
  const chunks: Buffer[] = [];
  for (let total = 0; total <= Limit.configBytes;) {
    const chunk = Buffer.allocUnsafe(64 * 1024);
    try {
      const size = fs.readSync(0, chunk);
      if (size === 0) return Buffer.concat(chunks).toString();
      chunks.push(chunk.subarray(0, size));
      total += size;
    } catch (error) {
      if (errnoOf(error) !== "EAGAIN") throw error;
      blockBriefly();
    }
  }
  throw new Failure(ErrorCode.decoding, `the network config is larger than ${Limit.configBytes} bytes`);
}

export function readVersion(document: GoDocument): CniVersion {
  const asked = decode(document, headerSchema).cniVersion || "0.1.0";
  const version = CNI_VERSIONS.find((supported) => supported === asked);
  if (version) return version;
  const details = `config is ${quote(asked)}, plugin supports [${CNI_VERSIONS.map(quote).join(" ")}]`;
  throw new Failure(ErrorCode.incompatibleVersion, "incompatible CNI versions", details);
}

export function assertVersionAllows(command: string, { since }: Verb, version: CniVersion): void {
  if (isAtLeast(version, since)) return;
  // No details: callers compare the whole text with host-local's.
  throw new Failure(ErrorCode.incompatibleVersion, `config version does not allow ${command}`);
}
