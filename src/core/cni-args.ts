import { parseAddressOrCidr, type Address } from "./address.ts";
import { ErrorCode, Failure } from "./errors.ts";
import type { Pod } from "./lease.ts";
import { Limit } from "./limits.ts";
import { quote } from "./text.ts";

export interface CniArgs {
  readonly request: Address | undefined;
  readonly values: ReadonlyMap<string, string>;
}

const BOOLEANS = new Map([
  ["1", true],
  ["true", true],
  ["0", false],
  ["false", false],
]);

const invalid = (cause: string): Failure => new Failure(ErrorCode.invalidEnvironment, `ARGS: ${cause}`);

export function parseCniArgs(text: string): CniArgs {
  if (text.length > Limit.argsLength) throw invalid(`CNI_ARGS is longer than ${Limit.argsLength} characters`);
  const values = new Map<string, string>();
  const unknown: string[] = [];
  let request: Address | undefined;
  let ignoreUnknown: boolean | undefined = false;
  for (const pair of text === "" ? [] : text.split(";")) {
    const [key = "", value, ...extra] = pair.split("=");
    if (value === undefined || extra.length > 0) throw invalid(`invalid pair ${quote(pair)}`);
    values.set(key, value);
    if (key === "IP") {
      request = parseAddressOrCidr(value);
      if (!request && value !== "") throw invalid(`error parsing value of pair ${quote(pair)}: invalid IP address`);
    } else if (key === "IgnoreUnknown") {
      ignoreUnknown = BOOLEANS.get(value.toLowerCase());
      if (ignoreUnknown === undefined) throw invalid(`error parsing value of pair ${quote(pair)}: not a boolean`);
    } else {
      unknown.push(pair);
    }
  }
  if (unknown.length > 0 && !ignoreUnknown) {
    throw invalid(`unknown args [${unknown.slice(0, 10).map(quote).join(" ")}]; add IgnoreUnknown=1 to allow them`);
  }
  return { request, values };
}

export function podOf(values: ReadonlyMap<string, string>): Pod | undefined {
  const read = (key: string): string => (values.get(key) ?? "").slice(0, Limit.podNameLength);
  const pod = { namespace: read("K8S_POD_NAMESPACE"), name: read("K8S_POD_NAME"), uid: read("K8S_POD_UID") };
  return pod.name || pod.uid ? pod : undefined;
}

export function isCriSandbox(values: ReadonlyMap<string, string>, containerId: string): boolean {
  return values.get("K8S_POD_INFRA_CONTAINER_ID") === containerId;
}
