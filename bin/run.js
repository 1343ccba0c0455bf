#!/usr/bin/env node
import { basename } from 'node:path'
import { main } from '../dist/main.js'

// Node leaves the name of a link in argv[1]. After "--", none of butane's flags is taken for one of ours.
if (basename(process.argv[1] ?? '') === 'butane') process.argv.splice(2, 0, 'ignition', 'butane', '--')

await main(import.meta.url)
