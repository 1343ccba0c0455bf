// Commits pairs of ConfigMaps until it is killed, and prints the name of each pair once it is acknowledged.
import { writeSync } from 'node:fs'
import { openStore } from '../../src/store/open.ts'

const store = await openStore({ stateDir: process.argv[2]! })
for (let count = 0; ; count++) {
  const name = `${process.pid}-${count}`
  const half = (namespace): any => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name, namespace } })
  await store.commit(['a', 'b'].map((namespace) => ({ action: 'create', resource: half(namespace) })))
  writeSync(1, `${name}\n`)
}
