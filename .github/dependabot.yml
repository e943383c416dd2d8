version: 2
updates:
  - package-ecosystem: npm
    directory: /
    schedule: { interval: weekly }
    groups:
      npm:
        update-types: [minor, patch]

  # The Node inside the executable. Its lock file is the root's, so run `npm install` on such a pull request.
  - package-ecosystem: npm
    directory: /build/node
    schedule: { interval: daily }
    groups:
      node:
        patterns: ["node-linux-*"]
    # The snapshot uses Node's internals, so a new major version is work by hand.
    ignore:
      - dependency-name: "node-linux-*"
        update-types: ["version-update:semver-major"]

  - package-ecosystem: github-actions
    directory: /
    schedule: { interval: weekly }
    groups:
      actions:
        patterns: ["*"]
