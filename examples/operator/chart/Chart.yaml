apiVersion: v2
name: link-operator
description: The definition, identity, rights and webhooks of the Link operator, whose process runs elsewhere
version: 0.1.0
