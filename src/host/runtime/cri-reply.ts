// Just enough protobuf for ListPodSandbox and Status. It throws on anything malformed: a short list would look like dead pods.

const GRPC_HEADER_BYTES = 5;
const WireType = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 } as const;

/** The values of the length-delimited field `wanted`. */
function fieldsOf(message: Buffer, wanted: number): Buffer[] {
  let offset = 0;
  const varint = (): number => {
    for (let value = 0, shift = 0; shift < 70; shift += 7) {
      const byte = message[offset++];
      if (byte === undefined) break;
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return value;
    }
    throw new Error("a number is cut short");
  };
  const take = (length: number): Buffer => {
    if (length > message.length - offset) throw new Error("a field is cut short");
    return message.subarray(offset, (offset += length));
  };
  const values: Buffer[] = [];
  while (offset < message.length) {
    const tag = varint();
    const [field, type] = [Math.floor(tag / 8), tag % 8];
    if (field === 0 || (field === wanted && type !== WireType.bytes)) throw new Error(`field ${field} is malformed`);
    if (field === wanted) values.push(take(varint()));
    else if (type === WireType.bytes) take(varint());
    else if (type === WireType.varint) varint();
    else if (type === WireType.fixed64) take(8);
    else if (type === WireType.fixed32) take(4);
    else throw new Error(`wire type ${type} is unknown`);
  }
  return values;
}

function messageIn(body: Buffer): Buffer {
  const isOneFrame = body.length >= GRPC_HEADER_BYTES && body.readUInt32BE(1) === body.length - GRPC_HEADER_BYTES;
  if (!isOneFrame || body[0] !== 0) throw new Error("it is not one uncompressed gRPC message");
  return body.subarray(GRPC_HEADER_BYTES);
}

/** The `info` map of a verbose Status. */
export function parseStatusInfo(body: Buffer): Record<string, string> {
  const textOf = (entry: Buffer, field: number): string => fieldsOf(entry, field).at(-1)?.toString() ?? "";
  return Object.fromEntries(fieldsOf(messageIn(body), 2).map((entry) => [textOf(entry, 1), textOf(entry, 2)]));
}

export function parseSandboxIds(body: Buffer): string[] {
  return fieldsOf(messageIn(body), 1).map((sandbox) => {
    const id = fieldsOf(sandbox, 1).at(-1)?.toString();
    if (!id) throw new Error("a sandbox has no ID");
    return id;
  });
}
