#!/usr/bin/env node
// aedes-broker PORT PASSWORDS runs aedes on loopback, with its default limits.
// PASSWORDS is a JSON file of passwords by user name, which is read at each login.
import { readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { Aedes } from 'aedes'

const [port, passwordsPath] = process.argv.slice(2)

const broker = await Aedes.createBroker({
  authenticate (client, username, password, done) {
    const passwords = JSON.parse(readFileSync(passwordsPath, 'utf8'))
    done(null, password !== undefined && passwords[username] === password.toString())
  }
})
broker.on('clientError', (client, error) => console.log(`${client.id}: ${error.message}`))

createServer({ noDelay: true }, broker.handle).listen(Number(port), '127.0.0.1', () => console.log('listening'))
