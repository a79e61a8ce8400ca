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
if (!process.env.AEDES_KEEP_RACES) removeRaces()

createServer({ noDelay: true }, broker.handle).listen(Number(port), '127.0.0.1', () => console.log('listening'))

// Two races in aedes harm any client by chance, so that no two runs could be compared.
function removeRaces () {
  // It takes a message for a duplicate, and drops it, if a later one has overtaken it.
  broker.on('client', client => { client.duplicates = new Proxy({}, { set: () => true }) })

  // It can send a new subscriber a retained value after the live message that replaced it.
  const latest = new Map()
  const authorizePublish = broker.authorizePublish
  broker.authorizePublish = (client, packet, done) => {
    if (packet.retain) latest.set(packet.topic, packet.payload)
    authorizePublish(client, packet, done)
  }
  broker.authorizeForward = (client, packet) => {
    const forNewSubscriber = packet.retain && !packet.brokerId
    return forNewSubscriber && !latest.get(packet.topic).equals(packet.payload) ? null : packet
  }
}
