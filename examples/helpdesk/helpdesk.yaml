# Tickets of several tenants, changed by patches, with tags and agents.
projection: helpdesk

topics:
  desk.tickets: {event_type: change}

tables:
  tickets:
    topic: desk.tickets
    key: [tenant, id]
    columns:
      tenant: text
      id: bigint
      subject: text
      status: {type: text, default: open}
      agent_id: text
    events:
      PATCHED: {set: {subject: subject, status: status, agent_id: agent}, skip_nulls: true}
      UNASSIGNED: {set: {agent_id: {const: null}}}
      DELETED: {delete: true}

  ticket_tags:                            # many to many
    topic: desk.tickets
    key: [tenant, ticket_id, tag_id]
    columns:
      tenant: text
      ticket_id: {type: bigint, from: id}
      tag_id: {type: integer, from: $item}
    events:
      TAGGED: {each: tags}
      UNTAGGED: {each: tags, delete: true}
      DELETED: {delete: [tenant, ticket_id]}

  tags:
    topic: desk.tags
    key: [tenant, id]
    columns: {tenant: text, id: integer, name: text}

  agents:
    topic: desk.agents
    key: [tenant, id]
    columns: {tenant: text, id: text, name: text}

views:
  tickets:
    type: Ticket
    from: tickets
    join:
      agent: {table: agents, match: {tenant: tickets.tenant, id: tickets.agent_id}}
    fields:
      tenant: tickets.tenant
      id: tickets.id
      subject: tickets.subject
      status: tickets.status
      agent_name: agent.name
      tags:
        from: ticket_tags
        match: {tenant: tickets.tenant, ticket_id: tickets.id}
        join:
          tag: {table: tags, match: {tenant: ticket_tags.tenant, id: ticket_tags.tag_id}, required: true}
        value: coalesce(array_agg(tag.name ORDER BY tag.name), '{}')
    indexes: [[tags]]
    access: &own [{fields: {tenant: tenant}}]   # callers see the tenant that their claim names

  agents:
    type: Agent
    from: agents
    fields:
      tenant: agents.tenant
      id: agents.id
      name: agents.name
      open_tickets:
        from: tickets
        match: {tenant: agents.tenant, agent_id: agents.id}
        where: tickets.status = 'open'
        value: count(*)
    access: *own
