#!/usr/bin/env node
// aedes-broker PORT PASSWORDS runs aedes on loopback, with its default limits.
// PASSWORDS is a JSON file of passwords by user name, which is read at each login.
// It prints the protocol level of each CONNECT, with the top bit set for a bridge.
//
// SIGHUP makes it drop every socket and all state, as a crash does, and a second
// SIGHUP starts a new broker. That is far quicker than starting node again.
import { readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { Aedes } from 'aedes'

const [port, passwordsPath] = process.argv.slice(2)

let crash = null
process.on('SIGHUP', () => (crash ?? start)())
await start()

async function start () {
  const broker = await Aedes.createBroker({ preConnect, authenticate })
  allowBridgeNotifications(broker)
  broker.on('clientError', (client, error) => console.log(`${client.id}: ${error.message}`))
  if (!process.env.AEDES_KEEP_RACES) removeRaces(broker)

  const sockets = new Set()
  const server = createServer({ noDelay: true }, socket => {
    sockets.add(socket.on('close', () => sockets.delete(socket)))
    broker.handle(socket)
  })
  // The old broker is never closed: its timers keep node running until the next start.
  crash = () => {
    crash = null
    server.close(() => console.log('state: down'))
    for (const socket of sockets) socket.destroy()
  }
  server.listen(Number(port), '127.0.0.1', () => console.log('state: up'))
}

function preConnect (client, packet, done) {
  console.log(`protocol level: ${packet.protocolVersion | (packet.bridgeMode ? 0x80 : 0)}`)
  done(null, true)
}

// An unknown user is "not authorized", and a known one can have a "bad user name or password".
function authenticate (client, username, password, done) {
  const passwords = JSON.parse(readFileSync(passwordsPath, 'utf8'))
  if (!Object.hasOwn(passwords, username)) return done(null, false)
  if (passwords[username] === password?.toString()) return done(null, true)
  done(Object.assign(new Error('wrong password'), { returnCode: 4 }), false)
}

// aedes hangs up on any publish to $SYS, where a mosquitto bridge reports its state by default.
function allowBridgeNotifications (broker) {
  const authorize = broker.authorizePublish
  broker.authorizePublish = (client, packet, done) =>
    packet.topic.startsWith('$SYS/broker/connection/') ? done(null) : authorize(client, packet, done)
}

// Two races in aedes harm any client by chance, so that no two runs could be compared.
function removeRaces (broker) {
  // It takes a message for a duplicate, and drops it, if a later one has overtaken it.
  broker.on('client', client => { client.duplicates = new Proxy({}, { set: () => true }) })

  // It can send a new subscriber a retained value after the live message that replaced it.
  const stored = new Map()
  const storeRetained = broker.persistence.storeRetained.bind(broker.persistence)
  broker.persistence.storeRetained = packet => {
    stored.set(packet.topic, packet.payload)
    return storeRetained(packet)
  }
  broker.authorizeForward = (client, packet) => {
    const forNewSubscriber = packet.retain && !packet.brokerId
    return forNewSubscriber && !stored.get(packet.topic).equals(packet.payload) ? null : packet
  }
}
