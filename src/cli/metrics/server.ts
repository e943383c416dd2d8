import { InvalidArgumentError } from "commander";
import { ErrorCode, Failure, messageOf } from "../../core/errors.ts";
import { monotonicSeconds } from "../../host/clock.ts";
import { logLine } from "../../host/output.ts";

/** A page reads /proc and starts programs, so anybody who can reach the port gets it made at most once in this time. */
const REUSE_SECONDS = 2;

export interface ListenAddress {
  readonly host: string | undefined;
  readonly port: number;
}

export function parseListenAddress(text: string): ListenAddress {
  const [, bracketed, plain, port] = /^(?:(?:\[(.+)\]|([^:]*)):)?(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) {
    throw new InvalidArgumentError("Write it as PORT, :PORT, HOST:PORT or [IPV6]:PORT.");
  }
  return { host: bracketed ?? (plain || undefined), port: Number(port) };
}

type Reply = readonly [status: number, body: string];
type Page = () => Promise<Reply>;

function shared(page: Page): Page {
  let latest: Promise<Reply> | undefined;
  let expires = Infinity;
  return () => {
    if (latest && monotonicSeconds() < expires) return latest;
    expires = Infinity;
    latest = page().finally(() => (expires = monotonicSeconds() + REUSE_SECONDS));
    return latest;
  };
}

/** The kubelet shows only the status of a probe, so each change of the answer is logged too. */
function readinessPage(findProblems: () => Promise<string[]>): Page {
  let logged = "ready";
  return async () => {
    const problems = await findProblems().catch((error: unknown) => [messageOf(error)]);
    const answer = problems.length === 0 ? "ready" : `not ready: ${problems.join("; ")}`;
    if (answer !== logged) logLine((logged = answer));
    return [problems.length === 0 ? 200 : 503, `${answer}\n`];
  };
}

/** Resolves once it listens. */
export async function serveMetrics(
  { host, port }: ListenAddress,
  collect: () => Promise<string>,
  findProblems: () => Promise<string[]>,
): Promise<void> {
  const { createServer } = await import("node:http");
  const pages = new Map<string, Page>([
    ["/metrics", shared(async () => [200, await collect()])],
    ["/healthz", () => Promise.resolve([200, "ok\n"])],
    ["/readyz", shared(readinessPage(findProblems))],
  ]);
  const server = createServer((request, response) => {
    const reply = ([status, body]: Reply): void => {
      response.writeHead(status, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }).end(body);
    };
    const page = pages.get(request.url?.split("?")[0] ?? "");
    if (request.method !== "GET" && request.method !== "HEAD") reply([405, "only GET is served\n"]);
    else if (page === undefined) reply([404, "the metrics are at /metrics\n"]);
    else page().then(reply, (error: unknown) => reply([500, `${messageOf(error)}\n`]));
  });
  await new Promise<void>((resolve, reject) => {
    server
      .on("error", (error) => reject(new Failure(ErrorCode.io, `cannot listen: ${messageOf(error)}`)))
      .listen({ host, port }, resolve);
  });
  const bound = server.address();
  if (typeof bound === "object" && bound) logLine(`serving /metrics on ${bound.address} port ${bound.port}`);
}
