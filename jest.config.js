const shared = {
  extensionsToTreatAsEsm: ['.ts'],
  setupFiles: ['<rootDir>/test/support/environment.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2022' } }],
  },
}

export default {
  testTimeout: 60_000,
  // The tests mostly wait for other processes; Jest's default would leave a core idle.
  maxWorkers: '100%',
  projects: ['unit', 'system', 'lab', 'data'].map((name) => ({
    ...shared,
    displayName: name,
    testMatch: [`<rootDir>/test/${name}/**/*.test.ts`],
  })),
}
