# One parcel from four topics, which have no order between them.
projection: parcels

tables:
  parcels:
    topic: [parcel.registered, parcel.redirected, parcel.erased]
    key: [id]
    version: at                           # the latest event wins, column by column
    columns:
      id: {type: text, from: parcelId}
      at: timestamptz
      recipient: text
      address: text
    events:
      Registered: {set: {recipient: recipient, address: address}}
      Redirected: {set: {address: address}}
      Erased: {delete: true}              # remembered, so a late event brings nothing back

  scans:
    topic: [parcel.scanned, parcel.erased]
    key: [parcel_id, scan_id]
    version: at
    columns:
      parcel_id: text
      scan_id: bigint
      at: timestamptz
      depot: text
    events:
      Scanned: {set: {depot: depot}}
      Erased: {delete: [parcel_id]}

views:
  parcels:
    type: Parcel
    from: parcels
    fields:
      id: parcels.id
      recipient: parcels.recipient
      address: parcels.address
      scan_count: {from: scans, match: {parcel_id: parcels.id}, value: count(*)}
      latest_scan:
        type: Scan
        from: scans
        match: {parcel_id: parcels.id}
        order_by: [scans.at DESC]
        one: true
        fields: {depot: scans.depot, at: scans.at}
    indexes: [[latest_scan.depot]]
