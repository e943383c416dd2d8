// A sandbox image made by hand around BusyBox, because no registry is at hand.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { partPath } from "./parts.js";

export const PAUSE_IMAGE = "localhost/pause:1";
const OCI = "application/vnd.oci.image";

export function writePauseImage(node, file) {
  const folder = node.path(`${file}.d`);
  fs.mkdirSync(`${folder}/blobs/sha256`, { recursive: true });
  const blob = (mediaType, content) => {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const hash = createHash("sha256").update(bytes).digest("hex");
    fs.writeFileSync(`${folder}/blobs/sha256/${hash}`, bytes);
    return { mediaType: `${OCI}.${mediaType}`, digest: `sha256:${hash}`, size: bytes.length };
  };
  const layer = blob(
    "layer.v1.tar",
    execFileSync("tar", ["-c", "-C", partPath("tools"), "bin/busybox"], { maxBuffer: 2 ** 25 }),
  );
  const config = blob("config.v1+json", {
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    os: "linux",
    config: { Entrypoint: ["/bin/busybox", "sleep", "2147483647"] },
    rootfs: { type: "layers", diff_ids: [layer.digest] },
  });
  const manifest = blob("manifest.v1+json", {
    schemaVersion: 2,
    mediaType: `${OCI}.manifest.v1+json`,
    config,
    layers: [layer],
  });
  const index = {
    schemaVersion: 2,
    manifests: [{ ...manifest, annotations: { "io.containerd.image.name": PAUSE_IMAGE } }],
  };
  fs.writeFileSync(`${folder}/index.json`, JSON.stringify(index));
  fs.writeFileSync(`${folder}/oci-layout`, JSON.stringify({ imageLayoutVersion: "1.0.0" }));
  execFileSync("tar", ["-cf", node.path(file), "-C", folder, "blobs", "index.json", "oci-layout"]);
}
