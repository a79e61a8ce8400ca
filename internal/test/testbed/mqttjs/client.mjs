#!/usr/bin/env node
// mqttjs-client PORT runs one MQTT.js client for each connection to that port on loopback.
// One process serves them all, because node is slow to start.
//
// Both directions carry lines of JSON. Each request gets one "reply", and each message that the
// client receives is passed on as a "delivery". See mqttjs.go for their fields.
import { createServer } from 'node:net'
import { createInterface } from 'node:readline'
import mqtt from 'mqtt'

createServer({ noDelay: true }, serve).listen(Number(process.argv[2]), '127.0.0.1')

function serve (control) {
  let client
  const tell = line => control.write(JSON.stringify(line) + '\n')
  const reply = (error, fields) => tell({ reply: { error: error?.message, ...fields } })

  const requests = {
    connect ({ url, login }) {
      client = mqtt.connect(url, connectOptions(login))
      client.on('error', error => console.log(`${login.clientId}: ${error.message}`))
      const closedEarly = () => reply(new Error('closed without a CONNACK'))
      client.once('close', closedEarly)
      client.on('packetreceive', packet => {
        // MQTT.js fills in the topic of an alias after this event.
        if (packet.cmd === 'publish') packet.aliasOnly = packet.topic === ''
        if (packet.cmd !== 'connack') return
        client.off('close', closedEarly)
        reply(null, { code: packet.reasonCode ?? packet.returnCode, sessionPresent: packet.sessionPresent, ...packet.properties })
      })
      client.on('message', (topic, payload, { qos, retain, dup, aliasOnly, properties }) => {
        const subscriptionIds = [properties?.subscriptionIdentifier ?? []].flat()
        tell({ delivery: { topic, payload: payload.toString(), qos, retain, dup, aliasOnly, subscriptionIds } })
      })
    },
    subscribe ({ subscription: { filter, id, ...options } }) {
      if (id) options.properties = { subscriptionIdentifier: id }
      client.subscribe(filter, options, (error, _, suback) => reply(suback ? null : error, { code: suback?.granted[0] }))
    },
    publish ({ message: { topic, payload, qos, retain }, topicAlias }) {
      client.publish(topic, payload, { qos, retain, properties: topicAlias && { topicAlias } }, error => reply(error))
    },
    disconnect () {
      client.end(error => reply(error))
    }
  }

  createInterface({ input: control })
    .on('line', line => {
      const request = JSON.parse(line)
      requests[request.verb](request)
    })
    .on('error', error => console.log(`control: ${error.message}`))
  control.on('close', () => client?.end(true))
}

function connectOptions ({ version, persistent, topicAliasMaximum, ...options }) {
  const properties = {}
  if (persistent) properties.sessionExpiryInterval = 3600
  if (topicAliasMaximum) properties.topicAliasMaximum = topicAliasMaximum
  return {
    ...options,
    protocolId: version === 3 ? 'MQIsdp' : 'MQTT',
    protocolVersion: version,
    clean: !persistent,
    properties,
    reconnectPeriod: 0
  }
}
