import { availableParallelism } from 'node:os'

const shared = {
  extensionsToTreatAsEsm: ['.ts'],
  setupFiles: ['<rootDir>/test/support/environment.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } }],
  },
}

export default {
  testTimeout: 60_000,
  // Jest's default of one less than the cores is a single worker on two, and many tests wait for a child process.
  maxWorkers: Math.min(availableParallelism() + 1, 8),
  projects: ['unit', 'system', 'lab', 'data'].map((name) => ({
    ...shared,
    displayName: name,
    testMatch: [`<rootDir>/test/${name}/**/*.test.ts`],
  })),
}
