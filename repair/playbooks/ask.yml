---
- name: Query the hosts
  hosts: "{{ query('stackfix_hosts') }}"
  gather_facts: false
  vars:
    ansible_become_user: root
    # Root cannot read a module in a home directory on NFS.
    ansible_remote_tmp: "{{ stackfix_remote_tmp | default('/tmp') }}"
  tasks:
    - name: Run the query
      stackfix_ask:
      timeout: "{{ stackfix_ask_timeout }}"
