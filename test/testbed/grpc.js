// Enough gRPC and protobuf to speak CRI from a test.
import http2 from "node:http2";
import net from "node:net";

const varint = (value) => (value < 128 ? [value] : [(value % 128) | 128, ...varint(Math.floor(value / 128))]);

/** A message is an object keyed by field number. An array repeats the field. */
export function encode(message) {
  const fields = Object.entries(message).flatMap(([number, values]) =>
    [values].flat().map((value) => {
      if (typeof value === "number") return Buffer.from([...varint(number * 8), ...varint(value)]);
      const bytes = typeof value === "string" ? Buffer.from(value) : encode(value);
      return Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);
    }),
  );
  return Buffer.concat(fields);
}

export function frame(message) {
  const bytes = encode(message);
  const header = Buffer.alloc(5);
  header.writeUInt32BE(bytes.length, 1);
  return Buffer.concat([header, bytes]);
}

/** Resolves to the reply's bytes. */
export function callCri(socket, method, request = {}) {
  return new Promise((resolve, reject) => {
    const session = http2
      .connect("http://localhost", { createConnection: () => net.connect(socket) })
      .on("error", reject);
    const [chunks, headers] = [[], {}];
    session
      .request({
        ":method": "POST",
        ":path": `/runtime.v1.${method}`,
        "content-type": "application/grpc",
        te: "trailers",
      })
      .on("response", (received) => Object.assign(headers, received))
      .on("trailers", (received) => Object.assign(headers, received))
      .on("data", (chunk) => chunks.push(chunk))
      .on("error", reject)
      .on("close", () => {
        session.destroy();
        if (headers["grpc-status"] === "0") resolve(Buffer.concat(chunks).subarray(5));
        else reject(new Error(decodeURIComponent(headers["grpc-message"] ?? `${method} ended with no gRPC status`)));
      })
      .end(frame(request));
  });
}
