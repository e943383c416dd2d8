// Two gRPC calls, ListPodSandbox and Status, over a Unix socket.
import type { IncomingHttpHeaders } from "node:http2";
import { errnoOf, messageOf } from "../../core/errors.ts";
import { Limit } from "../../core/limits.ts";
import { afterIdle } from "../clock.ts";
import { parseSandboxIds, parseStatusInfo } from "./cri-reply.ts";

const TIME_LIMIT_SECONDS = 5;
const GrpcStatus = { ok: "0", unimplemented: "12" } as const;

/** `other`: the socket serves something else. `silent`: it may be a runtime, and gave no answer. */
type NoAnswer = { readonly kind: "other" | "silent"; readonly problem: string };
export type CriReply = { readonly kind: "list"; readonly ids: ReadonlySet<string> } | NoAnswer;
export type StatusReply = { readonly kind: "status"; readonly info: Readonly<Record<string, string>> } | NoAnswer;

interface Method<Answer> {
  readonly name: string;
  /** One gRPC frame: a zero, the length in four bytes, and the message. */
  readonly request: readonly number[];
  readonly read: (body: Buffer) => Answer;
}

const LIST_POD_SANDBOX: Method<CriReply> = {
  name: "ListPodSandbox",
  request: [0, 0, 0, 0, 0],
  read: (body) => ({ kind: "list", ids: new Set(parseSandboxIds(body)) }),
};
const VERBOSE_STATUS: Method<StatusReply> = {
  name: "Status",
  request: [0, 0, 0, 0, 2, 0x08, 1],
  read: (body) => ({ kind: "status", info: parseStatusInfo(body) }),
};

function readReply<Answer>(method: Method<Answer>, headers: IncomingHttpHeaders, body: Buffer): Answer | NoAnswer {
  const status = headers["grpc-status"];
  if (status === GrpcStatus.unimplemented) return { kind: "other", problem: "it does not serve CRI v1" };
  if (status === undefined) return { kind: "silent", problem: "it broke off its reply" };
  if (status !== GrpcStatus.ok) {
    return {
      kind: "silent",
      problem: `gRPC status ${String(status)}: ${String(headers["grpc-message"]).slice(0, 200)}`,
    };
  }
  try {
    return method.read(body);
  } catch (error) {
    return { kind: "silent", problem: `its reply is malformed: ${messageOf(error)}` };
  }
}

async function call<Answer>(method: Method<Answer>, socket: string): Promise<Answer | NoAnswer> {
  const [http2, net] = await Promise.all([import("node:http2"), import("node:net")]);
  return new Promise((resolve) => {
    const connection = net.connect({ path: socket });
    const session = http2.connect("http://localhost", { createConnection: () => connection });
    const finish = (reply: Answer | NoAnswer): void => {
      cancelLimit();
      resolve(reply);
      session.destroy();
      connection.destroy();
    };
    const giveUp = (problem: string): void => finish({ kind: "silent", problem });
    const fail = (error: unknown): void =>
      finish({ kind: errnoOf(error) === "ERR_HTTP2_ERROR" ? "other" : "silent", problem: messageOf(error) });
    const cancelLimit = afterIdle(TIME_LIMIT_SECONDS, () => giveUp(`no reply within ${TIME_LIMIT_SECONDS} s`));
    connection.on("error", fail);
    session.on("error", fail);

    const chunks: Buffer[] = [];
    const headers: IncomingHttpHeaders = {};
    let size = 0;
    session
      .request({
        ":method": "POST",
        ":path": `/runtime.v1.RuntimeService/${method.name}`,
        "content-type": "application/grpc",
        te: "trailers",
      })
      .on("response", (received) => Object.assign(headers, received))
      .on("trailers", (received: IncomingHttpHeaders) => Object.assign(headers, received))
      .on("data", (chunk: Buffer) => {
        chunks.push(chunk);
        if ((size += chunk.length) > Limit.replyBytes) giveUp(`its reply is over ${Limit.replyBytes} bytes`);
      })
      .on("error", fail)
      .on("close", () => finish(readReply(method, headers, Buffer.concat(chunks))))
      .end(Buffer.from(method.request));
  });
}

export const listPodSandboxes = (socket: string): Promise<CriReply> => call(LIST_POD_SANDBOX, socket);

export const askStatus = (socket: string): Promise<StatusReply> => call(VERBOSE_STATUS, socket);
