// An ADD's result, in the format of each CNI version.
import { formatAddress, formatCidr, type Family } from "../core/address.ts";
import type { Route } from "../core/config-schema.ts";
import type { Assignment } from "../core/plan.ts";
import type { Dns } from "../core/resolv-conf.ts";
import { isAtLeast, type CniVersion } from "../core/versions.ts";

export interface Result {
  readonly assignments: readonly Assignment[];
  readonly routes: readonly (Route | null)[];
  readonly dns: Dns;
}

const cidrOf = ({ address, range }: Assignment): string => formatCidr({ address, prefix: range.subnet.prefix });

function formatRoute(route: Route | null, version: CniVersion): object | null {
  if (!route) return null;
  // "<nil>" is what host-local passes on for a route with no destination.
  const basics = { dst: route.dst ? formatCidr(route.dst) : "<nil>", gw: route.gw && formatAddress(route.gw) };
  if (!isAtLeast(version, "0.3.0")) return basics;
  const { mtu, advmss, priority, table, scope } = route;
  return {
    ...basics,
    mtu: mtu || undefined,
    advmss: advmss || undefined,
    priority: priority || undefined,
    table,
    scope,
  };
}

function formatRoutes(routes: Result["routes"], version: CniVersion): (object | null)[] | undefined {
  return routes.length > 0 ? routes.map((route) => formatRoute(route, version)) : undefined;
}

function formatFamily({ assignments, routes }: Result, family: Family, version: CniVersion): object | undefined {
  const assignment = assignments.find(({ address }) => address.family === family);
  if (!assignment) return undefined;
  const own = routes.filter((route) => route && (route.dst?.address.family ?? 6) === family);
  return {
    ip: cidrOf(assignment),
    gateway: formatAddress(assignment.range.gateway),
    routes: formatRoutes(own, version),
  };
}

export function formatResult(result: Result, cniVersion: CniVersion): object {
  const { assignments, routes, dns } = result;
  if (!isAtLeast(cniVersion, "0.3.0")) {
    return { cniVersion, ip4: formatFamily(result, 4, cniVersion), ip6: formatFamily(result, 6, cniVersion), dns };
  }
  const ips = assignments.map((assignment) => ({
    version: isAtLeast(cniVersion, "1.0.0") ? undefined : String(assignment.address.family),
    address: cidrOf(assignment),
    gateway: formatAddress(assignment.range.gateway),
  }));
  const omitsDns = isAtLeast(cniVersion, "1.1.0") && !Object.values(dns).some(Boolean);
  return { cniVersion, ips, routes: formatRoutes(routes, cniVersion), dns: omitsDns ? undefined : dns };
}
